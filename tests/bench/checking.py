"""The section that judges --check-accesses beside memcheck."""

from measure import figure, print_row, print_target
from overhead import having, print_each_and_mean, seconds, slowdowns

COLUMNS = ["check-accesses", "memcheck"]


def section_check_accesses(options):
    """--check-accesses beside memcheck without its check of uninitialised values."""
    for catalog in options.catalog, options.held_out:
        table = slowdowns(options, catalog, COLUMNS, with_memory=options.memory, is_thrifty=True)
        rows = having(table, *COLUMNS)
        print()
        gains = {
            name: seconds(row, "memcheck") / seconds(row, "check-accesses")
            for name, row in rows.items()
        }
        print_each_and_mean("faster than memcheck", gains, "at_least", 2, 5)
        for name, row in rows.items() if options.memory else []:
            print_row(f"{name}, MiB", *(figure(each.memory or 0) for each in row.values()))
            if row["memcheck"].memory:
                share = row["check-accesses"].memory / row["memcheck"].memory
                print_target(f"{name}, memory, of memcheck's", [share], "x", at_most=1)
        print()
