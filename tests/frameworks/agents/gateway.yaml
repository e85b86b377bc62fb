model_list:
  - model_name: support-model
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      cache_control_injection_points: [{ location: message, index: -1 }]
litellm_settings:
  callbacks: cacheblame.integrations.litellm.callback
general_settings:
  custom_auth: gateway_keys.authenticate
