# frozen_string_literal: true

require 'ipaddr'
require 'rbconfig'
require_relative 'refusal'

module Demo
  # Tells whether this computer can boot the demo, before a box is downloaded for nothing.
  class Host
    NETWORKS_FILE = '/etc/vbox/networks.conf'
    DEFAULT_NETWORK = '192.168.56.0/21'

    def self.detect
      os = RbConfig::CONFIG['host_os']
      # Under Rosetta, Ruby takes an Arm Mac for an Intel one.
      arm_mac = os.include?('darwin') && output_of('sysctl', '-n', 'hw.optional.arm64').strip == '1'
      new(os: os, cpu: arm_mac ? 'arm64' : RbConfig::CONFIG['host_cpu'],
          virtualbox: output_of('VBoxManage', '--version')[/^\d+\.\d+\.\d+/],
          networks: (File.read(NETWORKS_FILE) if File.readable?(NETWORKS_FILE)))
    end

    def self.output_of(*command)
      IO.popen(command, err: File::NULL, &:read)
    rescue SystemCallError
      ''
    end

    # `virtualbox` is its version and `networks` the text of NETWORKS_FILE; either may be nil.
    def initialize(os:, cpu:, virtualbox:, networks:)
      @os = os
      @cpu = cpu
      @virtualbox = virtualbox && Gem::Version.new(virtualbox)
      @networks = networks
    end

    def check(address)
      raise Refusal, wrong_processor unless %w[x86_64 x64 amd64].include?(@cpu)
      raise Refusal, no_virtualbox unless @virtualbox || windows?
      raise Refusal, refused(address) if limits_networks? && allowed_networks.none? { |net| net.include?(address) }
    end

    private

    # VBoxManage is seldom on the PATH there.
    def windows?
      @os.match?(/mingw|mswin|cygwin/)
    end

    def limits_networks?
      return false if windows? || @virtualbox < Gem::Version.new('6.1.28')

      !@os.include?('darwin') || @virtualbox < Gem::Version.new('7')
    end

    def allowed_networks
      return [IPAddr.new(DEFAULT_NETWORK)] unless @networks

      @networks.scan(/^\s*\*([^#\n]*)/).join(' ').split.map { |range| IPAddr.new(range) }.select(&:ipv4?)
    rescue IPAddr::Error => e
      raise Refusal, "#{NETWORKS_FILE} holds something that is no network: #{e.message}"
    end

    def wrong_processor
      <<~TEXT
        The demo's Mesos and its box need an x86-64 computer, and this one is #{@cpu}.
        Use another computer, or run the same jobs without Mesos on any Linux: tools/run serve
      TEXT
    end

    def no_virtualbox
      <<~TEXT
        The demo needs VirtualBox, and VBoxManage is not on the PATH.
        Install it, or run a real Mesos cluster on Linux without a hypervisor: tools/demo
      TEXT
    end

    # Once the file exists the default network is no longer implied, and other machines may be using it.
    def refused(address)
      networks = ["#{IPAddr.new(address).mask(24)}/24", *(DEFAULT_NETWORK unless @networks)].join(' ')
      <<~TEXT
        VirtualBox would refuse the address #{address}. Allow its network:

          sudo mkdir -p #{File.dirname(NETWORKS_FILE)} && echo '* #{networks}' | sudo tee -a #{NETWORKS_FILE}

        Or choose an address that is allowed: export DEMO_ADDRESS=#{@networks ? 'ADDRESS' : '192.168.56.10'}
      TEXT
    end
  end
end
