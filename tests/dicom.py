"""Synthetic DICOM series and structure sets, written field by field as other systems do."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from domainbed.datasets.scans.outlines import trace_outlines

PATIENT_NAME, STUDY_DATE = "Sécret^Name", "19870605"


def item(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def decimals(values):
    return [f"{value:.6f}" for value in values]


def _picture(pixels, series, patient, **tags):
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "CT",
        "PatientName": PATIENT_NAME,
        "PatientID": patient,
        "StudyDate": STUDY_DATE,
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": series,
        "FrameOfReferenceUID": "1.2.4",
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "PixelData": pixels.astype("<i2").tobytes(),
    }
    return item(**defaults | tags)


def _geometry(image, z):
    direction = np.reshape(image.GetDirection(), (3, 3))
    return {
        "ImagePositionPatient": decimals(image.TransformIndexToPhysicalPoint((0, 0, z))),
        "ImageOrientationPatient": decimals(direction.T[:2].ravel()),
        "PixelSpacing": decimals(image.GetSpacing()[1::-1]),
    }


def write_series(image, folder, series="1.2.5", patient="MRN4711", own=lambda z: {}, **tags):
    """`own` gives the tags of one slice. File names run against the slices, and have no suffix."""
    paths = []
    for z, pixels in enumerate(sitk.GetArrayFromImage(image)):
        fields = {"RescaleSlope": 1, "RescaleIntercept": 0} | _geometry(image, z) | tags | own(z)
        paths.append(
            save(_picture(pixels, series, patient, **fields), folder / f"{series}-{99 - z}")
        )
    return paths


def write_multi_frame(image, path, order, slopes):
    frames = [
        item(
            PlanePositionSequence=[
                item(ImagePositionPatient=_geometry(image, z)["ImagePositionPatient"])
            ],
            PixelValueTransformationSequence=[item(RescaleSlope=slopes[z], RescaleIntercept=-7)],
        )
        for z in order
    ]
    geometry = _geometry(image, 0)
    shared = item(
        PlaneOrientationSequence=[
            item(ImageOrientationPatient=geometry["ImageOrientationPatient"])
        ],
        PixelMeasuresSequence=[item(PixelSpacing=geometry["PixelSpacing"], SliceThickness=9)],
    )
    content = _picture(
        sitk.GetArrayFromImage(image)[order],
        "1.2.5",
        "MRN4711",
        SOPClassUID=uid.EnhancedCTImageStorage,
        NumberOfFrames=len(order),
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[shared],
    )
    return save(content, path)


def write_structures(path, outlines, series="1.2.5", kinds=None):
    """`outlines` has a list of [point, xyz] arrays for each name."""
    numbered = {10 * place: name for place, name in enumerate(outlines, start=1)}
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    content = item(
        SpecificCharacterSet="ISO_IR 100",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        PatientName=PATIENT_NAME,
        StructureSetLabel=STUDY_DATE,
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID="1.2.4", RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID="1.2.4")
            for number, name in numbered.items()
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=list(map(_contour, outlines[name])))
            for number, name in reversed(numbered.items())
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=number, RTROIInterpretedType=(kinds or {}).get(name, ""))
            for number, name in numbered.items()
        ],
    )
    return save(content, path, uid.ImplicitVRLittleEndian)


def _contour(points):
    kind = "CLOSED_PLANAR" if len(points) > 1 else "POINT"
    return item(ContourGeometricType=kind, ContourData=decimals(np.ravel(points)))


def write_export(folder, image, masks, patient="MRN4711"):
    """A planning system's folder. `masks` has a bool [z, y, x] for each name."""
    series = uid.generate_uid()
    write_series(image, folder / "CT", series, patient)
    outlines = {
        name: [points for _, points in trace_outlines(mask, image)] for name, mask in masks.items()
    }
    if masks:
        write_structures(folder / "RT" / "set.dcm", outlines, series)
    return folder
