from helpers import succeed_in_python


def test_default_tells_pairs_from_single_showers_anywhere_with_equal_priors_and_exports():
    succeed_in_python("import toy_identity; toy_identity.check_default()")
