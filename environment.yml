name: rl-homework
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pandoc>=3.8  # for Apple silicon, where the one from PyPI needs Rosetta
  - pip
  - pip:  # conda-forge has no Numba or Jupyter for this Python yet. pyproject.toml has the versions.
      - jupyter
      - numpy
      - matplotlib
      - seaborn
      - ipywidgets
      - nbval
      - -e .[lab,test]
