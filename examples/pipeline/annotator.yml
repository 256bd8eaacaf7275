collectionreader: MemoryTransportReceiver

annotators:
  - regex.Email
  - regex.Url
  - regex.Money
  - class: gazetteer.List
    type: Location
    terms: [Lisbon, "New York, NYC"]

consumers:
  - print.Entities
  - Html5
