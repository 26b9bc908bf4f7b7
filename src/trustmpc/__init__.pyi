from . import anytime as anytime
from .errors import TrustMPCError as TrustMPCError
from .system import LinearSystem as LinearSystem
