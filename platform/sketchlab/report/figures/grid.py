"""Input, each row's drawing and the ground truth: PANet's figures 1, 7 and 9, and CA-GAN's 3 to 7."""

from matplotlib.figure import Figure

from sketchlab.progress import tracked
from sketchlab.report.figures.sheet import panels, show, wrapped
from sketchlab.report.figures.subject import Subject


def grid(subject: Subject) -> Figure:
    faces = subject.faces
    columns = [(subject.input_title, [face.source for face in faces])]
    for row in tracked(subject.rows, "Drawing", len(subject.rows)):
        predictor = subject.predictor(row)
        columns.append((row.title, [predictor.draw(face.source, face.masks) for face in faces]))
    if references := [face.reference for face in faces if face.reference is not None]:
        columns.append(("ground truth", references))

    figure, lines = panels([title for title, _ in columns], [face.source for face in faces])
    for index, (face, line) in enumerate(zip(faces, lines, strict=True)):
        line[0].set_ylabel(wrapped(face.name))
        for panel, (_, pictures) in zip(line, columns, strict=True):
            show(panel, pictures[index])
    return figure
