"""Directories of product photos, spreadsheets, and the exports of Shopify and WooCommerce."""

import shutil
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from PIL import Image
from support.file_corruption import read_corrupted_copies

from gsvton_core.errors import TryOnError
from gsvton_core.io.products.product_list import Product, read_products
from gsvton_core.storage import input_limits
from gsvton_core.storage.read_scope import ReadScope

UNRESTRICTED_SCOPE = ReadScope()
ROWS = [
    ["SKU", "Front", "Back", "Category", "Caption"],
    ["0042", "photos/été.png", "photos/b.png", "Upper", '"soft, ""léger""; 9 €"'],
    ["B-2", "photos\\b.png", "", "", ""],
]


def write_photos(directory, *names):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (8, 8)).save(directory / name)
    return directory


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("separator", "preamble", "line_ending"),
    [(",", "", "\n"), (";", "sep=;\r\n", "\r\n"), ("\t", "Spring, 2027\t\t\r\r", "\r")],
)
def test_csv_parsing_is_independent_of_encoding_and_dialect(
    tmp_path, runtime, encoding, separator, preamble, line_ending
):
    directory = write_photos(tmp_path / "photos", "été.png", "b.png")
    text = preamble + "".join(separator.join(row) + line_ending for row in [*ROWS, [""] * 5])
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_products(tmp_path / "a.csv", UNRESTRICTED_SCOPE, runtime) == [
        Product("0042", directory / "été.png", directory / "b.png", "upper", 'soft, "léger"; 9 €'),
        Product("B-2", directory / "b.png"),
    ]


def test_each_invalid_row_reports_its_own_problem(tmp_path, runtime):
    directory = write_photos(tmp_path / "input", "a.png")
    write_photos(tmp_path, "private.png")
    (directory / "broken.png").write_text("oops")
    rows = {
        "good,a.png,,": "",
        "gone,b.png,,": "does not exist",
        "broken,a.png,broken.png,": "cannot be read",
        "hat,a.png,,hat": "no category",
        "Twin,a.png,,": "same SKU",
        "twin,a.png,,": "same SKU",
        "blank,,,": "no photo of its front",
        "long,a.png,,,red, soft": "more cells",
        "out,../private.png,,": "outside the directories",
        f"absolute,{tmp_path}/private.png,,": "private.png leads outside",
        f"absolute_missing,{directory}/b.png,,": "b.png does not exist",
        "directory,.,,": "does not exist as a file",
        f"too_long,{'x' * 300}.png,,": "does not exist",
        "remote,https://shop.example/a.png?v=1,,": "a.png is given as a URL",
    }
    (directory / "a.csv").write_text("\n".join(["sku,front,back,category", *rows]))
    products = read_products(directory / "a.csv", ReadScope((directory,)), runtime)
    for product, expected_problem in zip(products, rows.values(), strict=True):
        assert expected_problem in product.problem and bool(expected_problem) == bool(
            product.problem
        )
        assert str(tmp_path) not in product.problem
    read_corrupted_copies(
        directory / "a.csv", lambda: read_products(directory / "a.csv", UNRESTRICTED_SCOPE, runtime)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'front'"),
        ("front", "no products"),
        ('front\n"a\nb', "line 3"),
        ("front,Front", "two columns"),
        ("code,file,view\nT1,tee.jpg,Front\nT1,tee_b.jpg,Back", "no column 'front'"),
    ],
)
def test_invalid_product_list_is_rejected(tmp_path, runtime, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(TryOnError, match=message):
        read_products(tmp_path / "a.csv", UNRESTRICTED_SCOPE, runtime)


def test_directory_pairs_front_and_back_photos(tmp_path, runtime):
    write_photos(
        tmp_path,
        "a_front.JPG",
        "A_Back.png",
        "b.png",
        "c-back.png",
        "d.png",
        "d_front.png",
        "._b.png",
    )
    a, b, c, d = read_products(tmp_path, UNRESTRICTED_SCOPE, runtime)
    assert (a.front.name, a.back.name, b.back, a.problem + b.problem) == (
        "a_front.JPG",
        "A_Back.png",
        None,
        "",
    )
    assert "no photo of its front" in c.problem and "same side" in d.problem


def test_sku_maps_to_unique_safe_directory_name():
    skus = [
        "../x",
        "..",
        "a/b",
        "a\\b",
        "a_b",
        "CON",
        "index.html",
        "x" * 300,
        "x" * 301,
        "-rf",
        "服",
    ]
    names = [Product(sku).directory_name for sku in skus]
    assert len(set(names)) == len(skus) and names[4] == "a_b" and "CON" not in names
    assert all(len(name) < 64 and name[0] != "-" and not set(name) & set("./\\") for name in names)


def read_summary(path, runtime):
    """Return the front and back file names, or the error message, of each SKU at `path`."""
    return {
        product.sku: product.problem or (product.front.name, product.back and product.back.name)
        for product in read_products(path, UNRESTRICTED_SCOPE, runtime)
    }


@pytest.mark.parametrize(
    ("sku", "front", "back"),
    [
        ("tee", "tee_main", "tee_back"),
        ("tee", "tee", "tee_back_1"),
        ("tee", "tee-front-01", "tee-back-02"),
        ("tee", "tee (front)", "tee (back)"),
        ("tee", "tee.front", "tee.rear"),
        ("tee", "tee front view", "tee_backside"),
        ("tee", "front_tee", "back_tee"),
        ("tee_red", "tee_front_red", "tee_back_red"),
        ("hoodie", "hoodieFront", "hoodieBack"),
        ("hoodie", "hoodie", "hoodieBack2"),
        ("TEE01", "TEE01FRONT", "TEE01BACK"),
        ("open_back_dress", "open_back_dress", "open_back_dress_back"),
        ("zip-front-hoodie", "zip-front-hoodie", "zip-front-hoodie-back"),
        ("shop", "front", "back"),
    ],
)
def test_directory_pairs_common_naming_schemes(tmp_path, runtime, sku, front, back):
    names = f"{front}.png", f"{back}.png"
    assert read_summary(write_photos(tmp_path / "shop", *names), runtime) == {sku: names}
    assert not runtime.notices


def test_view_words_within_a_product_name_are_kept(tmp_path, runtime):
    skus = "racerback", "RacerBack2", "BACKPACK", "open_back_dress", "tee_1", "tee_2", "b_side"
    directory = write_photos(tmp_path / "shop", *(f"{sku}.png" for sku in skus))
    assert read_summary(directory, runtime) == {sku: (f"{sku}.png", None) for sku in skus}


def test_every_skipped_file_is_listed_in_a_notice(tmp_path, runtime):
    unused = "tee_main.png", "tee_back_10.png", "tee_alt1.png", "tee.gif", ".draft.png"
    directory = write_photos(tmp_path / "shop", "tee_front.png", "tee_back_2.png", *unused)
    write_photos(directory / "winter", "coat.png")
    (directory / ".DS_Store").touch()
    assert read_summary(directory, runtime) == {"tee": ("tee_front.png", "tee_back_2.png")}
    notices = " ".join(runtime.notices)
    assert all(name in notices for name in (*unused, "winter"))
    assert not any(name in notices for name in ("tee_front", "tee_back_2", "DS_Store"))


def test_row_path_resolves_only_to_the_named_file(tmp_path, runtime):
    write_photos(tmp_path, "tee.png", "polo.jpg")
    write_photos(tmp_path / "images", "tee.png", "vest.png", "e\u0301te\u0301.PNG")
    rows = "front", "tee.png", "vest.png", "polo.png", "Images/été.png"
    (tmp_path / "a.csv").write_text("\n".join(rows), encoding="utf-8")
    tee, vest, polo, respelled = read_products(tmp_path / "a.csv", UNRESTRICTED_SCOPE, runtime)
    assert tee.front == tmp_path / "tee.png"
    assert "vest.png does not exist" in vest.problem and "polo.png does not exist" in polo.problem
    assert respelled.front.samefile(tmp_path / "images/e\u0301te\u0301.PNG")


def test_delimiter_is_detected_from_header_not_caption(tmp_path, runtime):
    write_photos(tmp_path, "a.png")
    (tmp_path / "a.csv").write_text("Front_Image;caption\na.png;logo, front, red\n")
    (product,) = read_products(tmp_path / "a.csv", UNRESTRICTED_SCOPE, runtime)
    assert product == Product("a", tmp_path / "a.png", caption="logo, front, red")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("woocommerce.csv", {"tee-1": ("tee.png", None)}),
        ("shopify_alt_text.csv", {"tee": ("tee.jpg", "tee_b.jpg")}),
    ],
)
def test_shop_exports_with_local_photos_are_parsed(
    data_directory, tmp_path, runtime, name, expected
):
    write_photos(tmp_path, "tee.png", "tee.jpg", "tee_b.jpg")
    shutil.copy(data_directory / "regressions/product_lists" / name, tmp_path)
    assert read_summary(tmp_path / name, runtime) == expected


def test_shopify_export_with_urls_reports_that_photos_must_be_local(data_directory, runtime):
    summary = read_summary(data_directory / "regressions/product_lists/shopify.csv", runtime)
    assert len(summary) == 20 and "classic-varsity-top" in summary
    assert all("photos must be local" in problem for problem in summary.values())


@pytest.mark.parametrize(
    "columns",
    [
        "Handle,Title,Body (HTML),Image Src,Image Position,Image Alt Text,Variant Image",
        "URL handle,Title,Description,Product image URL,Image position,Image alt text,"
        "Variant image URL",
    ],
)
def test_shopify_rows_merge_into_one_product_per_handle(tmp_path, runtime, columns):
    write_photos(tmp_path, *(f"{index}.png" for index in range(6)), "tee-back.png", "blue.png")
    rows = [
        f'dress,Open Back Dress,"<p>{"x" * 200_000}\n</p>",0.png,10,,',
        "dress,,,1.png,2,Open back dress,",
        'dress,,,2.png,3,"Open Back Dress, back view",',
        "tee,Tee,,tee-back.png,1,,",
        "Tee,,,3.png,2,,blue.png",
        "---,---",
        "tee,,,,,,blue.png",
        "vest,Vest,,4.png,1,,",
        "vest,,,5.png,2,Front of the vest,",
    ]
    (tmp_path / "a.csv").write_text("\n".join([columns, *rows]))
    assert read_summary(tmp_path / "a.csv", runtime) == {
        "dress": ("1.png", "2.png"),
        "tee": ("3.png", "tee-back.png"),
        "vest": ("5.png", None),
    }
    assert runtime.notices[0].endswith(": 0.png, blue.png, 4.png.")


def test_woocommerce_variations_merge_into_their_parents(tmp_path, runtime):
    write_photos(tmp_path, "tee.png", "green.png", "teeBack.png", "red, large.png", "vest.png")
    rows = [
        "ID,Type,SKU,Name,Images,Parent",
        "9,variation,tee-green,Tee - Green,green.png,TEE",
        '1,variable,tee,Tee,"tee.png, green.png, teeBack.png",',
        "2.0,variable,,Hoodie,,",
        '3,variation,,Hoodie - Red,"red\\, large.png",id:2',
        '4,"simple, downloadable, virtual",album,Album,tee.png,',
        "5,grouped,set,Set,tee.png,",
        "6,variation,vest-s,Vest - S,vest.png,vest",
        "7,variation,vest-m,Vest - M,vest.png,vest",
    ]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert read_summary(tmp_path / "a.csv", runtime) == {
        "tee": ("tee.png", "teeBack.png"),
        "Hoodie 2": ("red, large.png", None),
        "vest": ("vest.png", None),
    }
    assert "album, set" in runtime.notices[0] and runtime.notices[1].endswith(": green.png.")


def test_workbook_reads_every_visible_sheet_as_displayed(tmp_path, runtime):
    write_photos(tmp_path, "a.png", "b.png")
    workbook = Workbook()
    sheets = {
        "Notes": [["Prices exclude tax"]],
        "Tops": [["Spring"], [], [None, "SKU", "Front", "Back"], [None, 42, "a.png", "b.png"]],
        "Bottoms": [["sku", "front"], [4006381333931.0, "b.png"]],
        "Archive": [["sku", "front"], ["old", "a.png"]],
    }
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook["Tops"]["B4"].number_format = "0000"
    workbook["Archive"].sheet_state = "hidden"
    workbook.save(path := tmp_path / "a.XLSX")
    expected = {"0042": ("a.png", "b.png"), "4006381333931": ("b.png", None)}
    assert read_summary(path, runtime) == expected
    assert [notice.split("'")[1] for notice in runtime.notices] == ["Notes", "Archive"]
    read_corrupted_copies(path, lambda: read_summary(path, runtime), 40)


def test_zip_without_workbook_part_is_rejected(data_directory, runtime):
    with pytest.raises(TryOnError, match=r"incomplete.*Save it again as \.xlsx or CSV"):
        read_summary(data_directory / "regressions/product_lists/products.xlsx", runtime)


def test_workbook_is_limited_by_uncompressed_size(tmp_path, runtime, monkeypatch):
    monkeypatch.setitem(input_limits.MAX_COUNTS, "bytes of text", 10_000)
    with ZipFile(path := tmp_path / "a.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10_001)
    with pytest.raises(TryOnError, match="10,001 bytes of text"):
        read_summary(path, runtime)
