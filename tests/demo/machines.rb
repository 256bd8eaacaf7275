# frozen_string_literal: true

# Prints, as JSON, the machines that Vagrant makes of the Vagrantfile. It boots nothing and needs no VirtualBox.

require 'json'
require 'vagrant'

def virtualbox(config)
  provider = config.vm.get_provider_config(:virtualbox)
  errors = provider.validate(Struct.new(:config).new(config)).values.flatten
  { customizations: provider.customizations.map(&:last), errors: errors }
end

def steps(machine)
  machine.provisioners.map do |step|
    { command: step.config.inline, env: step.config.env, always: step.run.to_s == 'always' }
  end
end

def describe(machine)
  {
    box: machine.box, box_url: machine.box_url, steps: steps(machine),
    networks: machine.networks.map { |type, options| options.merge(type: type) },
    folders: machine.synced_folders.values.reject { |folder| folder[:disabled] }.map { |folder| folder[:guestpath] }
  }
end

vagrantfile = Vagrant::Environment.new(cwd: File.expand_path('../..', __dir__)).vagrantfile
machines = vagrantfile.machine_names.to_h do |name|
  config = vagrantfile.machine_config(name, :virtualbox, nil, nil, false)[:config]
  [name, describe(config.vm).merge(virtualbox: virtualbox(config))]
end
puts JSON.generate(machines)
