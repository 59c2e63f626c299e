"""`import plantfit_board.boot` in main.py starts plantfit at power-up."""

from plantfit_board.server import main

main(resume=True)
