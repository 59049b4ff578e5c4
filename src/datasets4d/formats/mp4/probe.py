"""A video as the ffmpeg and ffprobe commands see it, which is how the benchmark's video gate does."""

from fractions import Fraction

import av

from datasets4d.formats.mp4.index import index_of
from datasets4d.formats.mp4.track import ANY_TAGS, first_video, probed_stream
from datasets4d.io import File
from datasets4d.io.stream import FileStream
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork


def base_rate(file: File) -> Fraction:
    """ffprobe's `r_frame_rate`. It differs from the average where frames are unevenly spaced."""

    def probe(file: File) -> str:
        with probed_stream(file, index_of(file).track) as stream:
            return str(stream.base_rate or 0)

    return Fraction(file.cached("mp4 base rate", probe))


def count_sound_frames(file: File) -> int:
    """The number of frames, by decoding them all. Damage that FFmpeg would paint over is a `DataError`."""
    count = 0
    with (
        as_data_error(file.name, "it cannot be decoded", av.FFmpegError, OSError),
        av.open(FileStream(file), "r", format="mp4", **ANY_TAGS) as container,
    ):
        stream = first_video(file.name, container)
        stream.codec_context.options = {"err_detect": "explode", "skip_loop_filter": "all"}  # no pixel is used
        stream.codec_context.thread_count = 1  # with threads, FFmpeg drops some errors
        for packet in container.demux(stream):
            with no_fork():
                frames = packet.decode()
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                raise DataError(f"{file.name}: it is damaged near frame {count}")
            count += len(frames)
    return count
