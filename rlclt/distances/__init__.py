"""How far a sample is from a Gaussian: distances, floors, rates and coverage."""
