"""The paper's own quantities: Stein's bounds, lattice laws, mixing, drift and the proof's terms."""
