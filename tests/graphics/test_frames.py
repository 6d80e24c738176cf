import matplotlib as mpl
import matplotlib.pyplot as plt

from invreg.graphics.figures.frames import animate, plot_frames, plot_still
from tests.graphics.scenes import grouped_scene
from tests.partial_linear.twin import close, marks

SCENE = grouped_scene()


def artists(ax, gid):
    return ax.findobj(lambda artist: artist.get_gid() == gid)


def test_groups_are_drawn_apart_and_a_band_may_run_off_the_picture():
    (ax,), frame = plot_still(SCENE, None).axes, SCENE.frame(1)
    first, second = artists(ax, "smooth")
    close(second.get_xydata(), frame.smooth[40:])
    assert first.get_color() != second.get_color()
    assert [line.get_linestyle() for line in artists(ax, "curve")] == ["None"] * 2
    (band,) = artists(ax, "band")
    close(band.get_paths()[1].vertices[:40], frame.band[40:, 0])
    assert ax.get_ylim()[1] < 5
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "<b>"]


def test_extremes_are_marked_and_counted():
    (ax,), points = plot_still(SCENE, None).axes, SCENE.frame(1).points
    close(artists(ax, "extremes")[0].get_offsets(), points[:3])
    close(marks(ax, "points"), points[3:])
    assert ax.texts[0].get_text() == "197 of 9,000 points, and 3 extremes (×)"


def test_the_start_stays_in_view_in_the_frames_and_the_animation(tmp_path):
    first, last = plot_frames(SCENE, [0, 1], None).axes
    assert not artists(first, "start")
    with mpl.rc_context({"figure.constrained_layout.use": True}):
        movie = animate(SCENE, [0.5, 1], None)
    assert "Constrained" not in type(plt.gcf().get_layout_engine()).__name__
    movie.save(tmp_path / "ares.gif", writer="pillow", dpi=20)
    for ax in (last, plt.gca()):
        close(artists(ax, "start")[0].get_xydata(), SCENE.frame(0).curve[:6])
