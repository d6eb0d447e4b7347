"""`python -m keras_ensembles COMMAND`."""

from keras_ensembles.cli.main import main

if __name__ == "__main__":
    main()
