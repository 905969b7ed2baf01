"""The self-tests of BSGI Ultrasound. Its sections are in `BSGIReceptorLib`, since that module shows them too."""
