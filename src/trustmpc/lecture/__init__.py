"""The experiments of Tongxin Li's lecture on learning-augmented linear quadratic control."""

from trustmpc.lecture.balancing import cartpole
from trustmpc.lecture.black_boxes import black_box, unstable_mix
from trustmpc.lecture.finding import Finding, Verdict, html, tally
from trustmpc.lecture.noise import noisy_charging, noisy_tracking
from trustmpc.lecture.paths import tracked_paths, trust_convergence, untrusted_mpc
from trustmpc.lecture.sources import drone
from trustmpc.lecture.worst_cases import trade_off

EXPERIMENTS = (
    untrusted_mpc,
    trade_off,
    noisy_tracking,
    noisy_charging,
    tracked_paths,
    trust_convergence,
    cartpole,
    unstable_mix,
    black_box,
    drone,
)

__all__ = [
    "EXPERIMENTS",
    "Finding",
    "Verdict",
    "black_box",
    "cartpole",
    "drone",
    "html",
    "noisy_charging",
    "noisy_tracking",
    "tally",
    "tracked_paths",
    "trade_off",
    "trust_convergence",
    "unstable_mix",
    "untrusted_mpc",
]
