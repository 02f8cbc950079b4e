"""The solvers that `solver_` names, and their linear algebra.

F denotes the centered, weighted and scaled rows (`CenteredOperator`), or any other factor of the scatter
matrix F'F. A prime denotes the transpose.
"""
