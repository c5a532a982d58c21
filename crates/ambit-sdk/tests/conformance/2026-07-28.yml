# What the suite tries and a tool server does not offer. It also runs the optional tasks extension,
# which Ambit does not declare, and does not score that.
server:
  # Ambit declares only `tools`: no resources, no prompts, and so nothing to complete.
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  - completion-complete
  - input-required-result-non-tool-request
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  - prompts-list
  - resources-list
  - resources-read-binary
  - resources-read-text
  - resources-templates-read
  - sep-2164-resource-not-found
  # Each needs a tool that asks the client for a model's reply, its roots or a form. A tool here cannot:
  # it would take input that no rule has judged.
  - input-required-result-basic-elicitation
  - input-required-result-basic-list-roots
  - input-required-result-basic-sampling
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
  - input-required-result-missing-input-response
  - input-required-result-multi-round
  - input-required-result-multiple-input-requests
  - input-required-result-request-state
  - input-required-result-result-type
  - input-required-result-tampered-state
  # Each needs a tool that requires the client's `sampling`.
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  # It needs a tool that changes the list of tools. Only a reload does that here, and the tests of reloading cover it.
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription
