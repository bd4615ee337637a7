function blurred = tiledBlur(picture, side)
    % TILEDBLUR Filter a large image in tiles with overlapping edges, one in each parfor iteration.
    %   Each worker reads only its tile, and the client blends all of them in one call.
    %
    %   Example:
    %     parpool('Processes');
    %     imagesc(tiledBlur(single(peaks(4000)), 1024));

    overlap = 8;
    [tops, lefts] = ndgrid(1:side - overlap:size(picture, 1), 1:side - overlap:size(picture, 2));
    firsts = [tops(:), lefts(:)];
    lasts = min(firsts + side - 1, size(picture));

    % The space ends with this function, also after an error or Ctrl-C.
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    source = gpuferry.exportArray(picture, 'Space', space);

    extents = size(picture);
    keys = cell(1, size(firsts, 1));
    parfor k = 1:numel(keys)
        tile = blurTile(space, source, firsts(k, :), lasts(k, :), extents);
        keys{k} = gpuferry.exportArray(toGpuIfAny(tile), 'Space', space);
    end

    % Where tiles overlap, this is the mean of those that cover each pixel.
    blurred = gpuferry.reduce('mean', keys, 'At', firsts, 'Size', extents, 'Space', space);
end

function tile = blurTile(space, source, first, last, extents)
    % The filter needs a margin around the tile, which is read with it and cut off afterwards.
    radius = 2;
    [from, to] = deal(max(first - radius, 1), min(last + radius, extents));
    wide = gpuferry.importArray(source, 'Part', {from(1):to(1), from(2):to(2)}, ...
                                'Location', 'host', 'Space', space);
    box = ones(2 * radius + 1);
    wide = conv2(wide, box, 'same') ./ conv2(ones(size(wide)), box, 'same');
    tile = wide((first(1):last(1)) - from(1) + 1, (first(2):last(2)) - from(2) + 1);
end
