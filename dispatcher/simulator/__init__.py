"""`roadstead simulate`: the production core over a modelled fleet, to compare strategies."""
