"""The public data files read as their README says."""

import pandas as pd
import pytest

import diagnostics
from diagnostics import DiagnosticsError
from tests.support import close

SHAPES = {
    "classic/framingham.csv": (4240, 16, 3658),
    "classic/Pumpkin_Seeds_Dataset.xlsx": (2500, 13, 2500),
    "classic/titanic.csv": (891, 12, 183),
    "classic/USA_Housing.csv": (5000, 7, 5000),
    "classic/heart.csv": (303, 14, 303),
    "classic/weatherAUS.csv.zip": (142_193, 24, 56_420),
    "classic/KNN_Project_Data": (1000, 11, 1000),
    "untidy/labor.csv": (200, 4, 200),
    "untidy/Telco-Customer-Churn.csv": (7043, 21, 7032),
    "untidy/Advertising.csv": (200, 4, 200),
    "untidy/Bank_Personal_Loan_Modelling.xlsx": (5000, 14, 5000),
    "untidy/electric.sav": (240, 13, 95),
    "untidy/baseball.sas7bdat": (322, 22, 263),
    "untidy/ologit.dta": (400, 4, 400),
    "untidy/hsbdemo.dta": (200, 13, 200),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(shared, name):
    frame = diagnostics.read(shared / name)
    assert (*frame.shape, len(frame.dropna())) == SHAPES[name]


def test_known_fits(shared):
    framingham = diagnostics.diagnose(shared / "classic/framingham.csv", target="TenYearCHD")
    close(
        [framingham.statistics[name] for name in ("null_deviance", "deviance", "aic")],
        [3121.187, 2754.476, 2786.476],
        atol=5e-4,
    )
    assert framingham.prediction.metrics.loc["auc", "estimate"] == pytest.approx(0.73, abs=0.01)
    admit = diagnostics.diagnose(shared / "untidy/binary.csv", "admit ~ gre + gpa + C(rank)").coefficients["estimate"]
    close(admit, [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464], atol=5e-7)


def test_columns_left_out(shared):
    titanic = diagnostics.diagnose(shared / "classic/titanic.csv", target="Survived")
    assert list(titanic.excluded) == ["PassengerId", "Name", "Ticket", "Cabin"] and len(titanic.observations) == 712
    telco = diagnostics.diagnose(shared / "untidy/Telco-Customer-Churn.csv", target="Churn")
    assert list(telco.excluded) == ["customerID"] and telco.coefficients["estimate"].isna().sum() == 7
    assert diagnostics.diagnose(shared / "untidy/electric.sav", target="CHD").checks["leakage"].terms == ["FIRSTCHD"]


def test_the_cp1252_file_equals_its_workbook(shared):
    names = ("untidy/Pumpkin_Seeds_Dataset.csv", "classic/Pumpkin_Seeds_Dataset.xlsx")
    pd.testing.assert_frame_equal(*(diagnostics.read(shared / name) for name in names))


def test_labels(shared):
    apply = diagnostics.read(shared / "untidy/ologit.dta")["apply"]
    assert list(apply.cat.categories) == ["unlikely", "somewhat likely", "very likely"] and apply.cat.ordered
    assert not diagnostics.read(shared / "untidy/hsbdemo.dta")["prog"].cat.ordered


def test_no_header(shared):
    path = shared / "untidy/auto-mpg.data"
    with pytest.raises(DiagnosticsError, match=r"no header.*9 columns"):
        diagnostics.read(path)
    frame = diagnostics.read(path, header=0)
    assert (
        frame.shape == (398, 9) and frame["x4"].isna().sum() == 6 and frame["x9"].iloc[0] == "chevrolet chevelle malibu"
    )


def test_two_tables_in_one_file(shared):
    path = shared / "untidy/Algerian_forest_fires_dataset_UPDATE.csv"
    with pytest.raises(DiagnosticsError, match=r"line 126.*line 127 repeats the header.*line 171"):
        diagnostics.read(path)
    frame = diagnostics.read(path, skip_lines=[126, 127, 171])
    assert frame.shape == (243, 14) and list(frame["Classes"].cat.categories) == ["fire", "not fire"] and "RH" in frame
