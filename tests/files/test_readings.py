"""Readings in the text formats that instruments and spreadsheets write."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cs_image import InputError
from cs_image.files.readings import Readings, read_indices, read_readings

VALUES = [12.5, -3.25, 1400.0, 0.125, 7.0, -0.5, 7.75, 3.0, 1e-05, 22.0, -8.5, 7.5]
CELLS = [f"{value:g}" for value in VALUES]
COMMA_CELLS = [text.replace(".", ",") for text in CELLS]


def format_lines(cells, template="{cell}", before="", after=""):
    """Write a line for each cell. In `template`, {k} is the index of the line."""
    body = "".join(template.format(cell=cell, k=k) + "\n" for k, cell in enumerate(cells))
    return before + body + after


def replace_cell(row, cell, cells=CELLS):
    return [*cells[:row], cell, *cells[row + 1 :]]


TEXT_VARIANTS = {
    "clean": format_lines(CELLS),
    "no last newline": format_lines(CELLS).strip(),
    "row": ",".join(CELLS),
    "labeled row": "volts;" + ";".join(COMMA_CELLS),
    "rows with an index": " ".join(map(str, range(12))) + "\n" + " ".join(CELLS),
    "header": format_lines(CELLS, before="Signal (µV)\n"),
    "title": format_lines(CELLS, "{k},{cell}", before="Run 3, 2 mW\nExposure,10\n\nindex,signal\n"),
    "index last": format_lines(CELLS, "{cell},{k}"),
    "data frame": format_lines(CELLS, "{k},{cell}", before=",0\n"),
    "clock": format_lines(CELLS, "2026-03-01 10:00:{k:02},{k}.5,{cell}"),
    "semicolons": format_lines(COMMA_CELLS, "{k};{cell};", before="sep=;\nNr;Wert;\n"),
    "tabs": format_lines(COMMA_CELLS, "{k}\t{cell}"),
    "spaces": format_lines(CELLS, "  {k:3}   {cell} "),
    "decimal commas": format_lines(COMMA_CELLS),
    "decimal commas, header": format_lines(COMMA_CELLS, before="Wert\n"),
    "quoted": format_lines(COMMA_CELLS, '"{k}","{cell}"'),
    "quoted alone": format_lines(COMMA_CELLS, '"{cell}"'),
    "thousands": format_lines([f"{value:,.6f}" for value in VALUES], '{k},"{cell}"'),
    "thousands with points": format_lines(
        [cell.replace("1400", "1.400,00") for cell in COMMA_CELLS], "{k};{cell}"
    ),
    "minus sign": format_lines(CELLS).replace("\n-", "\n−"),
    "crlf and byte-order mark": "\ufeff" + format_lines(CELLS).replace("\n", "\r\n"),
    "cr": format_lines(CELLS).replace("\n", "\r"),
    "blank rows": format_lines(CELLS, "{k},{cell}\n,\n", after="\n\n"),
    "comments": format_lines(CELLS, before="# gain 3\n% 12\n", after="# end\n"),
    "banner": format_lines(CELLS, before="########\n# gain 3\n########\nvolts\n-----\n"),
    "double spaced": format_lines(CELLS, "{cell}\r\r", before="volts\r\r\n"),
    "blank lines between segments": format_lines(CELLS[:4], after="\n")
    + format_lines(CELLS[4:8], after="\n")
    + format_lines(CELLS[8:]),
    "repeated header": format_lines(CELLS[:5], before="volts\n")
    + format_lines(CELLS[5:], before="volts\n"),
    "footer": format_lines(CELLS, after="End\n"),
    "total": format_lines(CELLS, "{k},{cell}", after="\nTotal,1448\n"),
    "total under names": format_lines(CELLS, "plus,on,{cell}", after="Total,,1448\n"),
    "printed list": f"{VALUES}\n",
    "times, spaces and decimal commas": format_lines(COMMA_CELLS, "10:00:{k:02} {cell}"),
    "header like the labels": format_lines(CELLS, "run{k},{cell}", before="run1,signal\n"),
    "pandas": format_lines(VALUES, before="0\n").replace("1e-05", "0.00001"),
    "rounded clock": "".join(f"{k // 5},{cell}\n" for k, cell in enumerate(CELLS)),
    "constant setting": format_lines(CELLS, "20,{cell}"),
    "settings above a time": format_lines(
        CELLS, "10:00:{k:02},{cell}", before="Samples,12\ntime,y\n"
    ),
    "settings beside": "Length,12,Points,-1,12.5,\nSource,CH2,,-0.5,-3.25,\n"
    + format_lines(CELLS[2:], ",,,{k},{cell},"),
    "one unit": format_lines(CELLS, "{cell} mV"),
    "spaces and decimal commas": format_lines(COMMA_CELLS, "{k} {cell}"),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_every_text_variant_gives_the_same_readings(tmp_path, variant):
    (tmp_path / "a.CSV").write_bytes(TEXT_VARIANTS[variant].encode())
    assert read_readings(tmp_path / "a.CSV").values.ravel().tolist() == VALUES


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8", **options):
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        return read_readings(tmp_path / "a.txt", **options)

    return write_and_read


def assert_values_equal(readings, values):
    np.testing.assert_allclose(readings.values, np.reshape(values, (len(values), -1)), rtol=1e-12)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32"])
def test_encodings_are_detected(read_text, encoding):
    assert_values_equal(read_text(TEXT_VARIANTS["header"], encoding), VALUES)


@pytest.mark.parametrize("index_template", ["", "{k}"])
@pytest.mark.parametrize("cells", [CELLS, COMMA_CELLS])
def test_repeated_segment_headers_are_skipped(read_text, index_template, cells):
    file_header = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n"
    header = "\t\nSamples\t12\t\nTime\t10:0{}:00\t\nX0\t0\t\n***End_of_Header***\t\t\nX_Value\tU\n"
    segments = [
        format_lines(cells, index_template + "\t{cell}", before=header.format(k)) for k in range(3)
    ]
    readings = read_text(file_header + "".join(segments))
    assert_values_equal(readings, VALUES * 3)
    assert readings.line_numbers[11:13] == (21, 28)


@pytest.mark.parametrize("template", ["{} {}", "{}{}", "{},{}", '"{} {}"'])
def test_mixed_si_prefixes_are_converted_to_base_unit(read_text, template):
    cells = [("2", "V"), ("90.5", "mV"), ("OVLD", ""), ("-7", "µV"), ("1.5", "kV")] * 2
    assert_values_equal(
        read_text(format_lines(template.format(*cell).replace(' "', '"') for cell in cells)),
        [2, 0.0905, np.nan, -7e-6, 1500] * 2,
    )


def test_overload_values_are_kept_and_do_not_set_the_decimal_mark(read_text):
    assert_values_equal(
        read_text(format_lines(replace_cell(6, "-9.9E37", COMMA_CELLS))),
        replace_cell(6, -9.9e37, VALUES),
    )
    assert_values_equal(
        read_text(format_lines(["2.008", "90", "9.9E37"]), decimal=","), [2008, 90, 9.9e37]
    )


LINE_TEMPLATES = [
    "{cell}",
    "{k},{cell}",
    "10:00:{k:02},{cell}",
    "f{k}.png;{cell}",
    "{cell}\n",
    "\t{cell}",
]


@pytest.mark.parametrize("template", LINE_TEMPLATES)
@pytest.mark.parametrize("cell", ["", "NaN", "-inf", "#N/A", "OVLD", "1.#INF", "-", "E42"])
@pytest.mark.parametrize("row", [0, 5, 11])
def test_missing_reading_keeps_its_position(read_text, template, cell, row):
    readings = read_text(
        format_lines(
            replace_cell(row, cell), template, before="volts\n" + "\n" * template.count("\n")
        ),
        expected_counts=[12, 24],
    )
    assert_values_equal(readings, replace_cell(row, np.nan, VALUES))
    assert readings.line_numbers[row] == (row + 1) * (1 + template.count("\n")) + 1


@pytest.mark.parametrize(
    ("row", "cell"), [(0, "OVLD"), (5, '""'), (5, ""), (5, "E42"), (11, "overload")]
)
def test_missing_reading_is_detected_without_expected_count(read_text, row, cell):
    assert_values_equal(
        read_text(format_lines(replace_cell(row, cell))), replace_cell(row, np.nan, VALUES)
    )


def test_missing_reading_is_detected_in_a_row_or_one_channel(read_text):
    assert_values_equal(read_text(",".join(replace_cell(5, ""))), replace_cell(5, np.nan, VALUES))
    text = format_lines(CELLS, "{cell},{cell},{cell}").replace("7,7,7", ",7,7")
    assert_values_equal(
        read_text(text), replace_cell(4, [np.nan, 7, 7], [[value] * 3 for value in VALUES])
    )


def test_expected_count_overrides_default_and_adds_note(read_text):
    readings = read_text(format_lines([*CELLS[:5], "", *CELLS[5:]]), expected_counts=[12])
    assert_values_equal(readings, VALUES)
    assert readings.notes == ("line 6 (blank) did not count as a reading",)
    assert_values_equal(
        read_text(TEXT_VARIANTS["pandas"] + "\n", expected_counts=[13]), [*VALUES, np.nan]
    )
    counts = format_lines(["0", "17", "4", "9"] * 3)
    assert [read_text(counts, expected_counts=[count]).values[0, 0] for count in (11, 12)] == [
        17,
        0,
    ]


def test_header_and_footer_are_not_counted_to_reach_expected_count(read_text):
    assert_values_equal(
        read_text(format_lines(CELLS, before="volts\n", after="End\n"), expected_counts=[13, 14]),
        VALUES,
    )


def test_round_count_makes_row_ambiguous_but_does_not_resolve_it(read_text):
    with pytest.raises(InputError, match=r"line 1 \(E42\).*--skip-rows 1"):
        read_text(format_lines((CELLS * 3)[:31], before="E42\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_growing_file_gives_a_prefix_at_any_truncation(tmp_path, encoding):
    text = format_lines(CELLS * 2, "{k}\t{cell}\r", before="Samples\t24\r\ntime\tvolts\r\n")
    content = text.encode(encoding)
    path = tmp_path / "a.txt"
    lengths = set()
    for end in range(len(content) + 1):
        path.write_bytes(content[:end])
        values = read_readings(path, is_growing=True).values.ravel().tolist()
        assert values == (VALUES * 2)[: len(values)]
        lengths.add(len(values))
    assert lengths == {0, *range(16, 25)}


def test_masked_and_infinite_entries_are_missing():
    readings = Readings.from_array(np.ma.masked_equal([1, 5, np.inf, 2], 5))
    assert_values_equal(readings, [1, np.nan, np.nan, 2])
    assert readings.line_numbers == ()


def test_indices_keep_leading_zero_and_reject_missing_values(tmp_path):
    (tmp_path / "a.txt").write_text("0\n3\n\n1\n")
    assert read_indices(tmp_path / "a.txt").tolist() == [0, 3, 1]
    (tmp_path / "a.txt").write_text("0\nNaN\n1\n")
    with pytest.raises(InputError, match="line 2 lacks a number"):
        read_indices(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no numbers"),
        (format_lines(CELLS, "{k},"), "only increase"),
        ("a,b\nc,d\n", "no numbers"),
        (format_lines(replace_cell(3, "1.2.3")), "line 4 contains '1.2.3'"),
        (
            format_lines(replace_cell(3, "lamp was changed")),
            r"line 4 \(lamp was changed\) may or may not",
        ),
        (format_lines(CELLS, before="512\nvolts\n"), "--skip-rows 2"),
        (format_lines(CELLS, before="12 readings\n"), "--skip-rows 1"),
        (format_lines(["0", "17", "4", "9"] * 3), r"line 1 \(0\).*--skip-rows 1"),
        (format_lines(["2.008", "90", "801", "1.297", "9.9E37"] * 3), "thousands; pass --decimal"),
        (format_lines(COMMA_CELLS, "{k},{cell}").replace(",5", ""), "line 2 has an extra number"),
        (format_lines(replace_cell(0, "E42", replace_cell(5, "E42"))), "--skip-rows 1"),
        (format_lines(replace_cell(0, '""')), r"line 1 \(blank\) may or may not"),
        (",".join(replace_cell(0, "")), "starts with a blank"),
        ("".join(f"{k // 5},{cell},{cell}\n" for k, cell in enumerate(CELLS)), "two columns"),
        (format_lines(CELLS, "{cell},{cell}", before="plus,minus\n"), r"1 \(plus\), 2 \(minus\)"),
        (format_lines(["1,234", "999", "2,500"] * 4, "{k};{cell}"), "--decimal"),
        (format_lines(["1.25", "0,5"] * 6, "{k};{cell}"), "line 2.*decimal mark"),
        ("1\n\0\2\n3\n", "no numbers as text"),
    ],
)
def test_ambiguous_or_invalid_file_error_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=cause):
        read_readings(tmp_path / "a.csv")


def test_options_resolve_ambiguous_files(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(format_lines(CELLS, "{cell},1", before="450,550\n"))
    assert read_readings(path, columns=["1"], skip_rows=1).values.ravel().tolist() == VALUES
    path.write_text(format_lines(["1,234", "999"] * 6, "{k};{cell}", before="n;counts\n"))
    assert read_readings(path, columns=["counts"], decimal=".").values[0] == 1234
    assert read_readings(path, decimal=",").values[0] == 1.234


def test_non_numeric_array_files_are_rejected(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}, {}]))
    (tmp_path / "octave.mat").write_text("# Created by Octave\n# name: y\n" + format_lines(CELLS))
    for name, cause in (("pickle.npy", "plain"), ("octave.mat", "is text.*-v7")):
        with pytest.raises(InputError, match=cause):
            read_readings(tmp_path / name)


@pytest.mark.slow
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=9, max_size=30),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
    st.sampled_from(["", "n{}value\n"]),
)
def test_values_round_trip_in_any_dialect(tmp_path_factory, values, dialect, header):
    assume(values != sorted(values))
    delimiter, mark = dialect
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    cells = [f"{value:.17e}".replace(".", mark) for value in values]
    path.write_text(
        format_lines(cells, "{k}" + delimiter + "{cell}", before=header.format(delimiter))
    )
    assert read_readings(path).values.ravel().tolist() == values


@given(
    st.text('0123456789,;.-e" \t\nx', max_size=60).map(str.encode) | st.binary(max_size=60),
    st.sampled_from([".csv", ".npy", ".npz", ".mat", ".h5"]),
)
def test_arbitrary_file_gives_values_or_one_line_error(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    path.write_bytes(content)
    try:
        assert not np.isinf(read_readings(path).values).any()
    except InputError as error:
        assert "\n" not in str(error)
