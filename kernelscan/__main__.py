from kernelscan.cli.main import main

main(prog_name="kernelscan")
