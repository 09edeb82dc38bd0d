from quorumq.node.cli import main

main(prog_name="quorumq")
