"""Every job that kernelscan does. The command line maps its flags onto `jobs`."""
