function [picture, file] = reconstruct(original, file)
    % RECONSTRUCT Tomography on four processes, summed by this one.
    %   PICTURE = reconstruct(ORIGINAL, FILE) scans the matrix ORIGINAL from 180 angles and
    %   reconstructs it by filtered back-projection. Four separate MATLAB or Octave processes
    %   each take a share of the angles and export a gpuArray, or a host array if there is no
    %   GPU. This process sums them, checks the sum against its own reconstruction, and writes
    %   the picture to FILE.
    %
    %   [PICTURE, FILE] = reconstruct(...) also returns the file's name, which ends in .pgm if
    %   imwrite doesn't work here.
    %
    %   Example:
    %     data = load('penny.mat');
    %     reconstruct(data.P, 'penny.png');

    validateattributes(original, {'numeric', 'logical'}, {'2d', 'real', 'nonempty', 'finite'});
    workers = 4;
    angles = (0:179) * pi / 180;

    % Names need no channel between the processes. The space keeps two runs apart, and ends with
    % this function, also after an error or Ctrl-C.
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    parts = arrayfun(@(k) sprintf('part/%d', k), 1:workers, 'UniformOutput', false);
    gpuferry.exportArray(full(double(original)), 'Name', 'original', 'Space', space);
    gpuferry.exportArray(angles, 'Name', 'angles', 'Space', space);

    for k = 1:workers
        startWorker(sprintf('exportShare(''%s'', %d, %d)', space, k, workers));
    end
    started = tic;
    expected = backProject(full(double(original)), angles) / numel(angles);

    % No worker has more to do than this process just did.
    total = gpuferry.sum(parts, 'Timeout', 120 + workers * toc(started), 'Space', space);
    routes = gpuferry.lastRoutes;
    fprintf('Summed %d parts into a %s, by route: %s\n', workers, class(total), strjoin(routes));
    picture = toHost(total) / numel(angles);

    % The sums differ only in the order of their additions.
    difference = max(abs(picture(:) - expected(:)));
    fprintf('Largest difference from a one-process reconstruction: %.2g\n', difference);
    assert(difference <= 1e-10 * max(abs(expected(:))), 'The two reconstructions differ.');

    file = writePicture(picture, file);
    fprintf('Wrote %s\n', file);
end

function file = writePicture(picture, file)
    lowest = min(picture(:));
    gray = uint8(255 * (picture - lowest) / (max(picture(:)) - lowest));
    try
        imwrite(gray, file);
    catch failure
        fprintf('imwrite failed (%s), so the picture is written as PGM\n', failure.message);
        [folder, name] = fileparts(file);
        file = fullfile(folder, [name '.pgm']);
        [output, problem] = fopen(file, 'w');
        assert(output >= 0, 'Can''t write %s: %s', file, problem);
        fprintf(output, 'P5\n%d %d\n255\n', size(gray, 2), size(gray, 1));
        fwrite(output, gray');
        fclose(output);
    end
end
