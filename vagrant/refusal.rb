# frozen_string_literal: true

module Demo
  # A reason not to boot, whose message tells the user what to do.
  class Refusal < StandardError; end
end
