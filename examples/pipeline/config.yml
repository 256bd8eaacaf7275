pipelines:
  - name: reader
    file: reader.yml
  - name: annotator
    file: annotator.yml
    multiplicity: 2
