"""The Gavel cluster scheduler (Narayanan et al., OSDI 2020) as a source of leases."""
