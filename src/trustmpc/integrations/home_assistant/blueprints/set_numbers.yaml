# Set each of `numbers`, which lists an entity, its value in kW or %, and the most of that.
repeat:
  for_each: "{{ numbers | selectattr(0) | list }}"
  sequence:
    - variables:
        entity: "{{ repeat.item[0] }}"
        present: "{{ states(repeat.item[0]) | float }}"  # It fails if that is unavailable.
        value: >-
          {% set wanted, most = repeat.item[1:] %}
          {% set unit = state_attr(entity, 'unit_of_measurement') %}
          {% set wanted = wanted * {'W': 1000, 'kW': 1, '%': 100 / most}[unit] %}
          {% set step = state_attr(entity, 'step') %}
          {% set low, high = state_attr(entity, 'min'), state_attr(entity, 'max') %}
          {{ [low, (low + ((wanted - low) / step) | round * step) | round(6), high] | median }}
    - if: "{{ present != value }}"
      then:
        - action: "{{ entity.split('.')[0] }}.set_value"
          data: {entity_id: "{{ entity }}", value: "{{ value }}"}
