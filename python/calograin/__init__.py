"""How finely does this calorimeter need to be read out?

Each stage is a subpackage, and imports only from those before it: study, edm, simulation, readout, estimators,
evaluation, deploy, report, workflow, cli.
"""
