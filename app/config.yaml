name: trustmpc
slug: trustmpc
version: 0.3.0
description: Runs a home battery for the lowest bill, within a proved bound of self-consumption.
arch: [amd64, aarch64]
# The Supervisor passes on requests to Home Assistant, and gives the app a token for that.
homeassistant_api: true
map:
  - {type: addon_config, read_only: false}
# Seconds to put the inverter back to normal when the app is stopped.
timeout: 60
