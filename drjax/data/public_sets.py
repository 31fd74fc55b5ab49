"""The public data sets that the papers use, and where to get them."""

from collections.abc import Iterable, Sequence

from drjax import errors
from drjax.data.labels import tables

_KAGGLE, _GDRBENCH = "https://www.kaggle.com", "https://github.com/chehx/DGDR"
# Each is under the name with which its folder starts, in any letter case and without punctuation.
GRADED = {
    "DeepDR": "https://github.com/deepdrdoc/DeepDRiD",
    "IDRiD": "https://ieee-dataport.org/open-access/indian-diabetic-retinopathy-image-dataset-idrid",
    "RLDR": _GDRBENCH,
    "FGADR": "https://csyizhou.github.io/FGADR/",
    "APTOS": f"{_KAGGLE}/competitions/aptos2019-blindness-detection",
    "Messidor": "https://www.adcis.net/en/third-party/messidor2/",
    "DDR": f"{_KAGGLE}/datasets/mariaherrerot/ddrdataset",
    "EyePACS": f"{_KAGGLE}/competitions/diabetic-retinopathy-detection/data",
}
FOR_SIMCLR = {  # Table 5 of the DG-ADR paper
    "ORIGA": f"{_KAGGLE}/datasets/arnavjain1/glaucoma-datasets",
    "G1020": f"{_KAGGLE}/datasets/arnavjain1/glaucoma-datasets",
    "ODIR": "https://odir2019.grand-challenge.org/",
    "Drishti": "http://cvit.iiit.ac.in/projects/mip/drishti-gs/mip-dataset2/Home.php",
    "REFUGE": "https://refuge.grand-challenge.org/",
    "RFMiD": "https://riadd.grand-challenge.org/",
    "DIARETDB1": "https://www.it.lut.fi/project/imageret/diaretdb1/",
    "DRIONS": "http://www.ia.uned.es/~ejcarmona/DRIONS-DB.html",
    "DRIVE": "https://drive.grand-challenge.org/",
    "JSIEC": "https://www.nature.com/articles/s41467-021-25138-w",
    "CHASE": "https://blogs.kingston.ac.uk/retinal/chasedb1/",
    "ROC": "http://webeye.ophth.uiowa.edu/ROC/",
    "DR1": "https://doi.org/10.6084/m9.figshare.953671",
    "cataract": f"{_KAGGLE}/datasets/jr2ngb/cataractdataset",
    "Fundus_Train_Val": f"{_KAGGLE}/datasets/sshikamaru/glaucoma-detection",
}
WITH_DR1 = "DR2"  # The paper counts the two as one, and they may share a folder.


def matching(name: str, present: Iterable[str]) -> list[str]:
    start = tables.heading(name)
    return [domain for domain in present if tables.heading(domain).startswith(start)]


def folder(name: str, present: Sequence[str]) -> str:
    """Returns the one domain that is this data set."""
    found = matching(name, present)
    errors.require(
        found,
        f"no domain's name starts with {name}; rename its folder, or get it from "
        f"{(GRADED | FOR_SIMCLR)[name]}",
    )
    remedy = "list one in data.domains, or rename one" if name in GRADED else "rename one"
    errors.require(len(found) == 1, f"{' and '.join(found)} could each be {name}; {remedy}")
    return found[0]
