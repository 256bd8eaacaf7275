# frozen_string_literal: true

require 'minitest/autorun'
require_relative '../../vagrant/host'

# What the Vagrantfile says on each kind of computer before it boots anything.
class HostTest < Minitest::Test
  LINUX = { os: 'linux-gnu', cpu: 'x86_64', virtualbox: '7.0.14', networks: nil }.freeze

  def refusal(address = '10.141.141.10', **host)
    Demo::Host.new(**LINUX, **host).check(address)
    nil
  rescue Demo::Refusal => e
    e.message
  end

  def test_both_ways_out_of_a_refused_address_work
    message = refusal
    assert_nil refusal(networks: message[/echo '(.*)'/, 1])
    assert_nil refusal(message[/DEMO_ADDRESS=(\S+)/, 1])
  end

  def test_the_advised_file_keeps_the_default_network
    assert_nil refusal('192.168.56.10', networks: refusal[/echo '(.*)'/, 1])
  end

  def test_the_networks_file_replaces_the_default_network
    assert_nil refusal(networks: "# ours\n* 2001::/64 172.16.0.0/12\n * 10.0.0.0/8 # demo\n")
    assert_match(/would refuse/, refusal('192.168.56.10', networks: "* 10.0.0.0/8\n"))
    assert_match(/would refuse/, refusal(networks: "# * 10.0.0.0/8\n* ::/0\n"))
    assert_match(/is no network/, refusal(networks: "* ten\n"))
  end

  def test_only_some_systems_limit_addresses
    assert_nil refusal(virtualbox: '6.1.26')
    assert_nil refusal(os: 'darwin23')
    assert_nil refusal(os: 'mingw32', cpu: 'x64', virtualbox: nil)
    assert_match(/would refuse/, refusal(os: 'darwin21', virtualbox: '6.1.28'))
  end

  def test_another_processor_or_no_virtualbox_is_told_what_to_use
    assert_match(%r{x86-64.*arm64.*tools/run serve}m, refusal(os: 'darwin23', cpu: 'arm64'))
    assert_match(%r{tools/demo}, refusal(virtualbox: nil))
  end
end
