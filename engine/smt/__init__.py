"""Values as formulas, and the solver that decides them. Proofs of rules and of whole programs share this."""
