# frozen_string_literal: true

# A Mesos cluster with Anagrammer on it. docs/demo.md lists the settings.

require_relative 'vagrant/host'
require_relative 'vagrant/settings'

Vagrant.require_version '>= 2.2'

begin
  settings = Demo::Settings.new(ENV, File.expand_path(ENV.fetch('VAGRANT_DOTFILE_PATH', '.vagrant'), __dir__))
  # Halting and destroying must work on any host.
  Demo::Host.detect.check(settings.address(0)) unless (ARGV & %w[up reload]).empty?
rescue Demo::Refusal => e
  abort e.message
end

checkout = '/home/vagrant/hostfiles'
master_steps = %w[install-programs install-mesos install-mesos-pages install-anagrammer
                  start-master start-agent start-server]
agent_steps = %w[install-programs install-mesos start-agent]

Vagrant.configure('2') do |config|
  config.vm.box = settings.box
  config.vm.box_url = settings.box_url
  config.vm.box_check_update = false
  config.vm.synced_folder '.', '/vagrant', disabled: true
  config.vm.synced_folder '.', checkout
  # The only forwarded port. Vagrant needs it before the host-only network exists.
  config.vm.network 'forwarded_port', id: 'ssh', guest: 22, host: 2222, host_ip: '127.0.0.1', auto_correct: true

  [0, *settings.agents].each do |number|
    master = number.zero?
    name = master ? 'mesos' : "agent#{number}"
    env = { 'ADDRESS' => settings.address(number), 'MASTER' => settings.address(0), **settings.mesos_source }

    config.vm.define name, primary: master do |machine|
      machine.vm.hostname = name
      machine.vm.network 'private_network', ip: settings.address(number)
      machine.vm.provider 'virtualbox' do |virtualbox|
        virtualbox.cpus = 2
        virtualbox.memory = master ? 4096 : 2048
      end
      (master ? master_steps : agent_steps).each do |step|
        # Starting again at each boot follows a new address, and lets `vagrant up` end only once all is ready.
        run = step.start_with?('start-') ? 'always' : 'once'
        machine.vm.provision step, type: 'shell', inline: "bash #{checkout}/vagrant/#{step}", env: env, run: run
      end
    end
  end
end
