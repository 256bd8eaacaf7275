# frozen_string_literal: true

require 'ipaddr'
require_relative 'refusal'

module Demo
  # What the environment asks of the demo cluster.
  class Settings
    BOX = 'anagrammer-ubuntu-22.04'
    BOX_URL = 'https://cloud-images.ubuntu.com/jammy/current/jammy-server-cloudimg-amd64-vagrant.box'
    ADDRESS = '10.141.141.10'
    # The first address of the network is the host's, and the last is for broadcasts.
    FREE_OCTETS = (2..254).freeze

    def initialize(environment, vagrant_data)
      @environment = environment.to_h.reject { |_, value| value.empty? }
      @vagrant_data = vagrant_data
      @master = parse_address(@environment.fetch('DEMO_ADDRESS', ADDRESS))
      @agent_count = parse_agent_count(@environment.fetch('AGENTS', '0'))
    end

    # Vagrant keeps boxes by name, so another URL under our name would never be downloaded.
    def box
      @environment.fetch('DEMO_BOX') { box_url == BOX_URL ? BOX : "anagrammer-#{File.basename(box_url, '.box')}" }
    end

    def box_url
      @environment.fetch('DEMO_BOX_URL') { BOX_URL unless @environment.key?('DEMO_BOX') }
    end

    # The master's for 0, and otherwise that agent's.
    def address(number)
      IPAddr.new(@master.to_i + number, Socket::AF_INET).to_s
    end

    # Their numbers. Those that exist count too, so that a plain `vagrant destroy` leaves none behind.
    def agents
      existing = Dir.glob('machines/agent*/*/id', base: @vagrant_data).map { |path| path[/\d+/].to_i }
      ([*1..@agent_count] | existing).sort
    end

    def mesos_source
      @environment.slice('MESOS_SOURCE_URL', 'MESOS_SOURCE_SHA256')
    end

    private

    def parse_address(text)
      address = IPAddr.new(text)
      raise IPAddr::Error unless address.ipv4? && address.private? && FREE_OCTETS.cover?(address.to_i % 256)

      address
    rescue IPAddr::Error
      raise Refusal, "DEMO_ADDRESS must be a private IPv4 address that ends in 2 to 254, not #{text}."
    end

    def parse_agent_count(text)
      most = FREE_OCTETS.max - (@master.to_i % 256)
      return text.to_i if text.match?(/\A\d+\z/) && text.to_i <= most

      raise Refusal, "AGENTS must be a number from 0 to #{most}, not #{text}."
    end
  end
end
