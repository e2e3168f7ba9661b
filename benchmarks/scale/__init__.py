"""What large backlogs and long histories cost."""
