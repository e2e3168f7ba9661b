"""`python -m asyncjobs`."""

from asyncjobs.cli import main

if __name__ == "__main__":
    main(prog_name="asyncjobs")
