"""`python -m benchmarks`: measure asyncjobs on your own hardware."""

import click

from benchmarks.chaos.command import chaos
from benchmarks.claim import claim
from benchmarks.dashboard import pages
from benchmarks.fairness import fairness
from benchmarks.features import features
from benchmarks.peers.command import peers
from benchmarks.poll_interval import poll_interval
from benchmarks.scale.command import scale

main = click.Group(help="Measure asyncjobs. Every command checks its own run, and fails if that was not correct.")
main.add_command(claim)
main.add_command(fairness)
main.add_command(poll_interval)
main.add_command(peers)
main.add_command(scale)
main.add_command(features)
main.add_command(pages)
main.add_command(chaos)

if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
