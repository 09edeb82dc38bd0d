from quorumq.chaos.cli import main

main(prog_name="quorumq-chaos")
