function picture = framePipeline(original, count)
    % FRAMEPIPELINE Frames flow from acquisition through two filters into one reconstruction.
    %   PICTURE = framePipeline(ORIGINAL, COUNT) scans the matrix ORIGINAL from COUNT angles.
    %   Acquisition and each filter are a MATLAB or Octave process of their own, and this one
    %   back-projects each frame as it comes.
    %
    %   Example:
    %     data = load('penny.mat');
    %     imagesc(framePipeline(data.P, 180));
    %
    %   See also frameStage, gpuferry.newQueue.

    % The space ends with this function, also after an error or Ctrl-C, and that stops every stage.
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    scan = struct('original', full(double(original)), 'angles', (0:count - 1) * pi / count);
    gpuferry.exportArray(scan, 'Name', 'scan', 'Space', space);

    % Each stage has a queue for its output. Its capacity holds back a stage that runs ahead.
    for stage = {'acquire', 'linearize', 'sharpen'}
        gpuferry.newQueue('Name', stage{1}, 'Capacity', 8, 'Space', space);
        startWorker(sprintf('frameStage(''%s'', ''%s'')', space, stage{1}));
    end

    [rows, columns] = size(original);
    [x, y] = meshgrid((1:columns) - (columns + 1) / 2, (1:rows) - (rows + 1) / 2);
    picture = zeros(rows, columns);
    for k = 1:count
        frame = gpuferry.take('sharpen', 'Location', 'host', 'Timeout', 600, 'Space', space);
        radius = (numel(frame.pixels) - 1) / 2;
        across = x * cos(frame.angle) + y * sin(frame.angle);
        picture = picture + interp1((-radius:radius)', frame.pixels, across) * pi / count;
    end
end
