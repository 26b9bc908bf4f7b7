blueprint:
  name: trustmpc inverter with a reserve
  description: >-
    For an inverter that has a reserve in percent, below which it does not discharge. It plays
    normal, hold and charge: name this one script for each in trustmpc's config. It keeps the
    reserve within its range, and writes only what has changed.
  domain: script
  input:
    reserve:
      name: Reserve, in %
      description: In normal use it is the `minimum` of trustmpc's config.
      selector: {entity: {filter: {domain: [number, input_number]}}}
    grid_charging:
      name: Switch that lets it charge from the grid up to the reserve
      selector: {entity: {filter: {domain: [switch, input_boolean]}}}
    charge_power:
      name: Grid charging power, in W, kW or %
      default: ""
      selector: {entity: {filter: {domain: [number, input_number]}}}

mode: queued
sequence:
  - variables:
      reserve: !input reserve
      grid_charging: !input grid_charging
      charge_power: !input charge_power
      level: "{{ {'normal': minimum_percent, 'hold': 100, 'charge': target_percent}[mode] }}"
      numbers: >-
        {{ [[reserve, level, 100], [charge_power, power if mode == 'charge' else max_power, max_power]] }}
  # The switch goes off before the reserve moves and on after it, so it never charges unasked.
  - if: "{{ mode != 'charge' and is_state(grid_charging, 'on') }}"
    then:
      - action: "{{ grid_charging.split('.')[0] }}.turn_off"
        data: {entity_id: "{{ grid_charging }}"}
  - !include set_numbers.yaml
  # Home Assistant skips an unavailable switch in silence. This fails, so the caller hears of it.
  - variables:
      is_charging: "{{ states(grid_charging) | bool }}"
  - if: "{{ mode == 'charge' and not is_charging }}"
    then:
      - action: "{{ grid_charging.split('.')[0] }}.turn_on"
        data: {entity_id: "{{ grid_charging }}"}
