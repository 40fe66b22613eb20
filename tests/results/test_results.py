import io
import math
from pathlib import Path

import pandas as pd
import pytest

from classorder import InputError
from classorder.results.reading.joining import join_results
from classorder.results.reading.results_file import read_results, write_results

CLEAN = "method,order,seed,final_accuracy\nwa,even-1,0,52.5\nwa,even-1,1,\nmine,icarl,0,61.25\n"
WIDE = "method,order,Step 1,Step 2,Step 3\na,x,90,70,50\nb,x,90,80,61\n"
LONG = "method,order,step,acc\na,x,0,90\na,x,1,70\na,x,2,50\nb,x,2,61\nb,x,1,80\nb,x,0,90\n"


@pytest.fixture
def read(tmp_path):
    def read(*texts, pick=""):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return join_results([read_results(Path(f"{path}{pick}")) for path in paths])

    return read


def test_a_hand_made_file_needs_three_columns(read):
    frame = read(CLEAN)
    assert frame["family"].tolist() == ["even", "even", "icarl"]
    assert frame["order_id"].tolist() == ["even-1", "even-1", "icarl"]
    assert frame["final_accuracy"].tolist() == pytest.approx([52.5, math.nan, 61.25], nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("52.5", "52.5 %").replace("1,\n", "1,#N/A\n"),
        CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("method", "Method").replace("final_accuracy", "Final accuracy (%)"),
        CLEAN.replace("wa,even-1,1,", "WA ,Even-1,1.0,"),
        "Results of 3 May\n\n" + CLEAN,
        CLEAN + CLEAN,
        CLEAN.replace("52.5", "np.float64(52.5)"),
        CLEAN.replace("52.5", "\"tensor(52.5000, device='cuda:0')\""),
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_the_same(read, text):
    pd.testing.assert_frame_equal(read(text), read(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("61.25", "0.6125"), "line 4, final_accuracy: 0.6125 looks like a fraction"),
        (CLEAN.replace("61.25", "1"), "looks like a fraction"),
        (CLEAN.replace("61.25", "6125"), "not a percentage"),
        (CLEAN.replace("61.25", "-1"), "not a percentage"),
        (CLEAN.replace("61.25", "61.2 ± 0.4"), "is not a number"),
        (CLEAN.replace("61.25", "61,25"), "line 4: has 5 cells where the first row has 4"),
        (CLEAN.replace("icarl,0,", "icarl,"), "line 4: has 3 cells where the first row has 4"),
        (WIDE.replace("Step 2", "Step 4"), "numbered '1', '3', '4', so some are missing"),
        (WIDE.replace("Step 2", "Phase 1"), "seem to hold the same thing"),
        (WIDE.replace("50", "0.5"), "looks like a fraction"),
        (LONG + "a,x,1,71\n", "line 3 and .*line 8: give 70 and 71 for the same phase"),
        (LONG + "a,x,mean,70\n", "'mean' is not a phase's number"),
        (CLEAN.replace("wa,even-1,1", ",even-1,1"), "line 3: method is blank"),
        (CLEAN + "mean,,,56.9\n", "line 5: order is blank"),
        (CLEAN.replace("1,1,\n", "1,0,53\n"), "line 2 and .*line 3: give final_accuracy as 52.5"),
        (CLEAN.replace("seed", "seeds"), "Rename it 'seed'"),
        (CLEAN.replace("final_accuracy", "acc"), "needs method, order, and final_accuracy"),
        (CLEAN.replace("seed", "Order"), "two columns named 'order'"),
        ("method,order,final_accuracy\n", "no rows"),
        ("method,family,order,final_accuracy\na,even,1,50\na,group,1,51\n", "its own label"),
        ("method,order,final_accuracy,score:wd\na,x,50,7\nb,x,51,9\n", "need different labels"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        LONG,
        WIDE.replace("Step", "Acc after task"),
        WIDE.replace("Step 1,Step 2,Step 3", "50,60,70"),
        "method,order,Phase 3 (%),Phase 1 (%),Phase 2 (%)\na,x,50,90,70\nb,x,61,90,80\n",
        LONG.replace("step,acc", "After task,Top-1").replace("x,", "x,Task "),
    ],
)
def test_a_curve_gives_final_and_average_accuracy(read, text):
    frame = read(text)
    assert frame["curve"].tolist() == [(90, 70, 50), (90, 80, 61)]
    assert frame[["final_accuracy", "average_accuracy"]].to_numpy().tolist() == [[50, 70], [61, 77]]


@pytest.mark.parametrize(
    "text",
    [
        WIDE.replace("Step", "Task"),
        WIDE.replace("Step 1,Step 2,Step 3", "acc_0,acc_1,acc_2"),
        LONG.replace("step", "task"),
    ],
)
def test_a_number_for_each_task_has_two_readings(read, text):
    with pytest.raises(InputError, match=r"55\.50.*73\.50.*#curve.*#final"):
        read(text)
    assert read(text, pick="#curve")["curve"].tolist() == [(90, 70, 50), (90, 80, 61)]
    frame = read(text, pick="#final")
    assert frame["final_accuracy"].tolist() == [70, 77]
    assert frame[["average_accuracy", "forgetting", "curve"]].isna().all(axis=None)
    with pytest.raises(InputError, match="Did you mean 'final'"):
        read(text, pick="#finals")


def test_a_stated_final_accuracy_settles_the_reading_and_a_rise_unsettles_it(read):
    text = "method,order,final_accuracy,Task 0,Task 1\na,x,{},90,50\n"
    assert read(text.format(50))["average_accuracy"][0] == 70
    assert read(text.format(70))["curve"][0] is None
    rising = "method,order,phase 1,phase 2\na,x,0.4,80\n"
    with pytest.raises(InputError, match="#final"):
        read(rising)
    assert read(rising, pick="#final")["final_accuracy"][0] == 40.2


MATRIX = "method,order,after,task 1,task 2,task 3\na,x,1,80,,\na,x,2,90,70,\na,x,3,30,40,80\n"
CELLS = [(0, 0, 80), (1, 0, 90), (1, 1, 70), (2, 0, 30), (2, 1, 40), (2, 2, 80), (0, 2, 9)]


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        MATRIX.replace(",,\n", ",0,0\n").replace(",\n", ",0.5\n"),
        MATRIX.replace("after,task 1,task 2,task 3", "Step,T0,T1,T2"),
        "method,order,phase,task,acc\n" + "".join("a,x,{},{},{}\n".format(*c) for c in CELLS),
    ],
)
def test_a_matrix_gives_four_measures(read, text):
    stopped = "\n".join(text.replace("a,x", "b,x").splitlines()[1:3])
    run, short = read(text + stopped).itertuples()
    assert (run.curve, run.final_accuracy, run.average_accuracy) == ((80, 80, 50), 50, 70)
    assert (run.forgetting, run.backward_transfer) == (45, -40)
    assert all(map(math.isnan, [short.final_accuracy, short.forgetting, short.average_accuracy]))


def test_a_matrix_weighs_its_tasks_as_the_file_says(read):
    def beside(column, *cells):
        lines = zip(MATRIX.splitlines(), [column, *cells], strict=True)
        (run,) = read("\n".join(map(",".join, lines))).itertuples()
        assert run.forgetting == 45
        return run

    assert "equally" in read(MATRIX)["note"][0]
    by_classes = beside("protocol", *["6+2x2"] * 3)
    assert by_classes.curve == (80, 85, 42) and "classes" in by_classes.note
    stated = beside("accuracy", "80", "84", "43")
    assert (stated.curve, stated.note) == ((80, 84, 43), None)
    stated = beside("final_accuracy", "", "", "43")
    assert (stated.final_accuracy, stated.curve) == (43, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("method,order,after,t1,t2\na,x,1,80,50\na,x,2,,70\n", "before they were trained"),
        ("method,order,after,t1,t2\na,x,1,0.8,\na,x,2,0.5,0.7\n", "fractions"),
        ("method,order,step,t1,t2\na,x,2,80,50\n", "a row after each phase"),
        ("method,order,after,acc,t1,t2\na,x,1,0.8,80,\na,x,2,0.6,50,70\n", "like a fraction"),
        (MATRIX.replace("task 3", "task 99999"), "all 99999 tasks"),
    ],
)
def test_what_is_no_matrix_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_run_that_stopped_early_has_no_result_even_in_a_file_of_its_own(read):
    frame = read(WIDE, "method,order,step,acc\nc,x,0,90\nc,x,1,88\n")
    assert frame.iloc[2][["final_accuracy", "average_accuracy", "curve"]].isna().all()


@pytest.mark.parametrize(
    ("columns", "cells"),
    [("task 1,task 2", "20,90"), ("acc1,acc5", "50,80"), ("task,acc", "cifar,0.5")],
)
def test_columns_that_only_look_like_a_curve_leave_a_stated_accuracy_alone(read, columns, cells):
    (run,) = read(f"method,order,final_accuracy,{columns}\na,x,50,{cells}\n").itertuples()
    assert (run.final_accuracy, run.curve) == (50, None)
    assert math.isnan(run.average_accuracy)


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "xlsx"])
def test_files_from_excel_read_the_same(read, tmp_path, saved_as):
    text = CLEAN.replace("mine", "chêne")
    path = tmp_path / f"excel.{'xlsx' if saved_as == 'xlsx' else 'csv'}"
    if saved_as == "xlsx":
        pd.read_csv(io.StringIO(text)).to_excel(path, index=False)
    else:
        path.write_text(text, encoding=saved_as)
    pd.testing.assert_frame_equal(join_results([read_results(path)]), read(text))


def test_a_true_accuracy_under_one_percent_takes_a_percent_sign(read):
    assert read(CLEAN.replace("61.25", "0.6%"))["final_accuracy"][2] == 0.6


def test_a_jobs_own_file_fills_the_plans_blank_row(read):
    plan = "method,family,order,order_id,seed,final_accuracy,score:wd\nmine,hard,o-1,abc,0,,7.5\n"
    frame = read("method,order,seed,final_accuracy\nmine,o-1,0,44\n", plan)
    columns = ["family", "order_id", "final_accuracy", "score:wd"]
    assert frame[columns].to_numpy().tolist() == [["hard", "abc", 44, 7.5]]


def test_a_name_is_one_method_in_either_unicode_form(read):
    text = "method,order,final_accuracy\nm\u00e9,a,50\nme\u0301,b,51\n"
    assert read(text)["method"].nunique() == 1


def test_equal_labels_of_different_orders_stay_apart(read):
    text = "method,order,order_id,final_accuracy\nwa,even-0,{},{}\n"
    assert len(read(text.format("aaa", 50), text.format("bbb", 60))) == 2


def test_labels_stay_text_through_a_file(tmp_path):
    labels = ["=SUM(A1)", "+distill", "a,b;c", 'say "x"', "NA", "007"]
    frame = pd.DataFrame({"method": labels, "order": "o", "final_accuracy": 50.0})
    write_results(tmp_path / "results.csv", frame)
    assert "\n=" not in (tmp_path / "results.csv").read_text()
    assert read_results(tmp_path / "results.csv")["method"].tolist() == labels


def test_a_stated_accuracy_never_hides_that_columns_have_two_readings(read):
    with pytest.raises(InputError, match="final_accuracy is 90"):
        read("method,order,final_accuracy,t1,t2\na,x,90,80,50\n")
    with pytest.raises(InputError, match="#curve"):
        read("method,order,average_accuracy,t1,t2\na,x,65,80,50\nb,x,,80,60\n")
