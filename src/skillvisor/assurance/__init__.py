"""From an agent's file to a publication: claims, review, repair, independent checks, the gate and the authority."""
