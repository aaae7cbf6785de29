# roadstead simulate -f examples/simulation-shift.yaml
# As simulation.yaml, but halfway through the quickest region turns slowest.
duration: 720h
clusters:
- name: eastus
  provisioning: {median: 3m, sigma: 0.5}
  changes: [{after: 360h, provisioning: {median: 12m, sigma: 0.5}}]
  stockOuts: &stock
    share: 0.3
    lasting: {from: 30m, to: 6h}
    refusalAfter: {from: 10s, to: 2m}
  idleNodesGoAfter: 10m
- {name: westus3, provisioning: {median: 4m, sigma: 0.5}, stockOuts: *stock, idleNodesGoAfter: 10m}
- {name: northeurope, provisioning: {median: 5m, sigma: 0.5}, stockOuts: *stock, idleNodesGoAfter: 10m}
- {name: japaneast, provisioning: {median: 6m, sigma: 0.5}, stockOuts: *stock, idleNodesGoAfter: 10m}
- {name: uksouth, provisioning: {median: 8m, sigma: 0.5}, stockOuts: *stock, idleNodesGoAfter: 10m}
jobs:
  perHour: 4
  nodes: [1, 2, 4]
  running: {from: 20m, to: 4h}
