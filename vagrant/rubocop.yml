AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 2.6
