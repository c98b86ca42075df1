import pytest

from genoval.common.errors import InputError
from genoval.io.pedigrees import read_pedigree

TRIOS = [["a", "0", "0"], ["007", "0", "0"], ["7", "a", "007"]]


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="pedigree.txt", **options):
        (tmp_path / name).write_text(content)
        return read_pedigree(tmp_path / name, **options)

    return save_and_read


def trios(pedigree):
    assert list(pedigree)[:3] == ["id", "sire", "dam"]
    return pedigree.iloc[:, :3].fillna("0").to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        "id,sire,dam\na,0,0\n007,0,0\n7,a,007\n",
        "Mother;FATHER;Animal ID\n0;0;a\n0;0;007\n007;a;7\n",
        "cow dam_id sire_id\na NA NA\n007 . .\n7 007 a\n",
        "a 0 0\n007 0 0\n7 a 007\n",
        "a,,\n007,,\n7,a,007\n",
        "Tier,Vater,Mutter\na,0,0\n007,0,0\n7,a,007\n",
        '"id" "sire" "dam"\n"1" "a" NA NA\n"2" "007" NA NA\n"3" "7" "a" "007"\n',
        "#FID\tIID\tPAT\tMAT\tSEX\nf\ta\t0\t0\t1\nf\t007\t0\t0\t2\nf\t7\ta\t007\t1\n",
    ],
)
def test_spellings(read, content):
    assert trios(read(content)) == TRIOS


@pytest.mark.parametrize(
    "rows",
    [
        ["Cleo Max Bella", "Max NA NA"],
        ["Cleo Max Bella", "Rex Max Luna"],
        ["C1 S1 D1", "C2 S2 D2"],
        ["C1 S1 D1", "S1 0 0", "D1 0 0"],
    ],
)
def test_a_first_row_of_words_is_not_a_header(read, rows):
    assert trios(read("\n".join(rows)))[0] == rows[0].split()


def test_a_header_of_numbered_names_above_text_ids(read):
    assert trios(read("cow P2 P1\nC1 D1 S1\nC2 D2 S2\n")) == [["C1", "S1", "D1"], ["C2", "S2", "D2"]]


def test_other_columns_are_typed(read):
    pedigree = read("born,id,sire,dam,generation\n2024-01-31,1,0,0,3\n")
    assert (pedigree["born"][0].day, pedigree["generation"][0]) == (31, 3)


def test_fam(read):
    assert trios(read("f a 0 0 1 -9\nf 007 0 0 2 -9\nf 7 a 007 1 -9\n", "x.fam")) == TRIOS


def test_renumbered_pedigree_has_original_ids(read):
    content = "1 3 2 2000 2001 2 1 0 0 7\n3 0 0 1000 0 0 0 1 0 a\n2 4 0 1000 0 0 0 0 1 007\n"
    assert trios(read(content, "renadd03.ped")) == [["7", "a", "007"], ["a", "0", "0"], ["007", "group 4", "0"]]


def test_dams_only(read):
    assert trios(read("id,dam,sex\na,0,F\nb,a,F\n")) == [["a", "0", "0"], ["b", "0", "a"]]


@pytest.mark.parametrize(
    "content", ["id,sire,mgs\n1,2,3\n", "id,sex,y\n1,2,3\n", "id,x,y\n1,2,3\n", "1 2\n3 4\n", "a,b,sire,dam\n1,2,3,4\n"]
)
def test_parents_are_not_guessed(read, content):
    with pytest.raises(InputError, match="not clear which columns"):
        read(content)


def test_doubled_tabs_do_not_shift_the_parents(read):
    with pytest.raises(InputError, match="second column is empty"):
        read("1\t\t0\t\t0\n2\t\t1\t\t0\n")


@pytest.mark.parametrize("title", ["Pedigree file 2024", "Herd 12 2024", "Holstein herd pedigree"])
def test_a_title_of_three_words_is_no_individual(read, title):
    with pytest.raises(InputError, match="may be a title|no column is named as a parent"):
        read(f"{title}\nA1 0 0\nA2 0 0\nA3 A1 A2\n")
    assert trios(read(f"# {title}\na 0 0\n007 0 0\n7 a 007\n")) == TRIOS


def test_a_title_with_the_names_of_parents_is_not_the_header(read):
    assert trios(read("Sire and dam\nid sire dam\na 0 0\n007 0 0\n7 a 007\n")) == TRIOS


def test_ids_that_start_like_comments(read):
    assert trios(read("# 1,0,0\n# 2,0,0\n# 3,# 1,# 2\n"))[2] == ["# 3", "# 1", "# 2"]
    assert trios(read("#1 0 0\n#2 0 0\n#3 #1 #2\n"))[2] == ["#3", "#1", "#2"]


def test_columns_name_the_order(read):
    assert trios(read("0 0 a\n0 0 007\n007 a 7\n", columns=["dam", "sire", "id"])) == TRIOS


def test_mouse_pedigree_agrees_with_its_original(shared):
    text, original = (read_pedigree(shared / "data/mouse" / name) for name in ("pedigree.csv", "pedigree.rds"))
    assert trios(text) == trios(original)
