from plantfit.cli import main

main()
