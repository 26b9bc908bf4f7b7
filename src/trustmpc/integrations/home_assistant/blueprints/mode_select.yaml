blueprint:
  name: trustmpc inverter with a mode select
  description: >-
    For an inverter whose mode is a select entity. Name this one script for every mode in
    trustmpc's config. It keeps each number within its range, and writes only what has changed.
  domain: script
  input:
    select:
      name: Mode
      selector: {entity: {filter: {domain: [select, input_select]}}}
    normal: {name: Option that follows the meter, selector: {text: {}}}
    hold: {name: Option that does not discharge, default: "", selector: {text: {}}}
    charge: {name: Option that charges from the grid, default: "", selector: {text: {}}}
    discharge: {name: Option that discharges to the grid, default: "", selector: {text: {}}}
    no_charge: {name: Option that does not charge, default: "", selector: {text: {}}}
    charge_power:
      name: Charging power, in W, kW or %
      default: ""
      selector: {entity: {filter: {domain: [number, input_number]}}}
    discharge_power:
      name: Discharging power, in W, kW or %
      description: It may be the same entity.
      default: ""
      selector: {entity: {filter: {domain: [number, input_number]}}}
    target_level:
      name: State of charge at which forced charging or discharging stops, in %
      default: ""
      selector: {entity: {filter: {domain: [number, input_number]}}}

mode: queued
sequence:
  - variables:
      select: !input select
      options:
        normal: !input normal
        hold: !input hold
        charge: !input charge
        discharge: !input discharge
        no_charge: !input no_charge
      charge_power: !input charge_power
      discharge_power: !input discharge_power
      target_level: !input target_level
  # Outside its own mode each power is at its most, as it may limit normal use too.
  - variables:
      charging: >-
        {{ [charge_power, power if mode == 'charge' else max_power, max_power] }}
      discharging: >-
        {{ [discharge_power, power if mode == 'discharge' else max_discharge_power,
            max_discharge_power] }}
      powers: >-
        {{ [charging, discharging] if charge_power != discharge_power
           else [discharging] if mode == 'discharge' else [charging] }}
      numbers: "{{ powers + ([] if target_percent is none else [[target_level, target_percent, 100]]) }}"
  # The mode comes first, so that a number which fails cannot keep the inverter from normal.
  - if: "{{ states(select) != options[mode] | string }}"
    then:
      # Home Assistant skips an unavailable entity in silence, but the caller must hear of it.
      - variables:
          available: "{{ state_attr(select, 'options').index(states(select)) }}"
      - action: "{{ select.split('.')[0] }}.select_option"
        data: {entity_id: "{{ select }}", option: "{{ options[mode] }}"}
  - !include set_numbers.yaml
