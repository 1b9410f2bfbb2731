"""The `onnxprep` command."""

import os
import signal
import sys

from . import _native
from ._runtime import library_path


def main() -> None:
    # Python would act on Ctrl-C only once the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if library := library_path():
        os.environ["ORT_DYLIB_PATH"] = library
    sys.exit(_native.main(["onnxprep", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
