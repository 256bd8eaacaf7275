collectionreader:
  class: FolderReader
  folders: [files]

consumers:
  - MemoryTransportSender
