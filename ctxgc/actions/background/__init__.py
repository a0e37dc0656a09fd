"""What all background work shares: leases, attempts, schedules and waiting files."""
